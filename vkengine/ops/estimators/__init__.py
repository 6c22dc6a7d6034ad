"""The predictions of classical models: support vector machines and decision trees."""
