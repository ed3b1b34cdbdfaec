"""One package for each venue, which holds that venue's facts and nothing else."""
