"""What `sampling-rt prewarm --engine` builds."""

import json
import subprocess
import sys


def prewarmed(engine, *flags):
    command = ["prewarm", f"--engine={engine}", "--arch=90", "--check", "--json", *flags]
    done = subprocess.run([sys.executable, "-m", "sampling_rt", *command], stdout=subprocess.PIPE)
    return [module["spec"] for module in json.loads(done.stdout)["modules"]]
