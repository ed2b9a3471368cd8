"""What a change to the queues would do: a history of jobs, played to the real scheduler on virtual time."""
