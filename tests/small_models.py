"""Parameters that make the slow models fast enough for tests."""

SMALL_NETWORK_PARAMS = {"max_epochs": 20, "width": 4}
SMALL_MODEL_PARAMS = {
    "resnet_bilstm": SMALL_NETWORK_PARAMS | {"stack": 2},
    "cnn": SMALL_NETWORK_PARAMS,
    "alexnet": SMALL_NETWORK_PARAMS,
}
