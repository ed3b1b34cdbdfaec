"""What sits above the runners, for a decision that spans symbols: a portfolio strategy's, or a model's."""
