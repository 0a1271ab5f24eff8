"""`python -m trueridge`"""

import sys

from trueridge._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
