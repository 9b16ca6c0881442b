"""What the data and the models say about the features: limma's table and the signature."""
