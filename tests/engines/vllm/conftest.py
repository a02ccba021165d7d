import os

import cpu_ops

os.environ.update(cpu_ops.ENVIRONMENT)
cpu_ops.install()
