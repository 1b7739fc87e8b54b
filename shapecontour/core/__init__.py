"""What every job shares: flags, progress, threads, patient identity, and what is known of each organ."""
