"""The peers on the inputs that sampling-rt-bench saves. `tools.peers --folder` runs this."""
