"""Times sampling_rt beside its peers. Run `python3 -m tools.peers` from the repository's root."""
