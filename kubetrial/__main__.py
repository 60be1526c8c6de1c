"""`python -m kubetrial`."""

import sys

from kubetrial.cli import main

sys.exit(main())
