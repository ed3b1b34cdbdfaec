"""What strategy authors see."""
