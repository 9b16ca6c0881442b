"""Downloads GEO, HGNC and Kaggle files into resources/."""
