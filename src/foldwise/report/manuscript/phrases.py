"""The phrase for each config value in the methods text. `[@key]` cites assets/references.tsv."""

MODEL_PHRASES = {
    "logistic": "logistic regression",
    "elastic_net": "an elastic net [@net]",
    "svm": "a support vector machine with a radial kernel [@svm]",
    "linear_svm": "a linear support vector machine [@svm]",
    "naive_bayes": "naive Bayes",
    "knn": "k nearest neighbours",
    "decision_tree": "a decision tree",
    "random_forest": "a random forest [@forest]",
    "extra_trees": "extremely randomised trees",
    "gbm": "gradient boosting [@boosting]",
    "xgboost": "XGBoost [@xgboost]",
    "mlp": "a multilayer perceptron",
    "nearest_centroid": "a nearest-centroid classifier",
    "svm_centroid": "a support vector machine joined with class centroids",
    "qfpi_vnc": "the QFPI-VNC classifier",
    "resnet_bilstm": "a ResNet-BiLSTM network",
    "cnn": "a convolutional network",
    "alexnet": "an AlexNet",
}
RANKING_PHRASES = {
    "limma": "limma's moderated F-test [@limma]",
    "f_test": "the F-test",
    "concordance": "Lin's concordance with the classes",
}
RESAMPLING_PHRASES = {
    "none": "without resampling",
    "smote": "with SMOTE [@smote]",
    "smote_dmwr": "with SMOTE [@smote] as in DMwR",
    "smote_family": "with SMOTE [@smote] as in smotefamily",
    "up": "with up-sampling",
    "down": "with down-sampling",
    "class_weight": "with class weights",
}
TWO_LEVEL_PHRASES = {
    "hierarchical": "The subclass was modelled, and its probabilities were summed to give the class's",
    "chain": "The labels were modelled as a chain, in which the class feeds the subclass's model",
    "separate": "Each label was modelled alone",
}
SCALE_PHRASES = {
    "linear": "Values were log2-transformed.",
    "log2": "Values were on a log scale already.",
    "as_is": "Values were used as they were.",
}
TIMING_PHRASES = {
    "before_split": "on all samples before the split",
    "before_tuning": "before the inner split",
    "in_fold": "inside each training split",
}
