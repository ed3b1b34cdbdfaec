"""What a strategy holds, asks for and has seen, as plain values that every mode shares."""
