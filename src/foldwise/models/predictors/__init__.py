"""Fitted predictors: plain arrays under stable tags, independent of the library that trained them."""
