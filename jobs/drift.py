"""spark-submit jobs/drift.py --config conf/drift.toml

Accepts the flags of `sparkclust drift`, which override the configuration file.
"""

import sys

from sparkclust.cli import main

if __name__ == "__main__":
    main(["drift", *sys.argv[1:]], as_job=True)
