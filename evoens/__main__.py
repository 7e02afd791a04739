import sys

from evoens.cli import main

sys.exit(main())
