"""Trading against an exchange: the runner, its pure core, reconciliation and account-wide risk."""
