"""What is predicted. Each outcome type is one module that implements the types in `base`."""
