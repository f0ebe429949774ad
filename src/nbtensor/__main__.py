"""``python -m nbtensor``."""

import sys

from nbtensor.cli import main

sys.exit(main())
