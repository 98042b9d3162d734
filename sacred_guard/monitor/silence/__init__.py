"""Records where a job's threads and workers stand while no update comes."""
