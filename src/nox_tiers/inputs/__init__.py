"""What a run depends on: the files of the project, and what its processes were seen to do."""
