"""The pages that a browser shows, and the chart that they share."""
