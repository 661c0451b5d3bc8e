"""What a run leaves behind: the verdict, the evidence and the summary."""
