"""The best low-order linear model, by the prediction-error method."""
