"""Where a job runs and what it keeps: workers, the store and the output folder."""
