"""spark-submit jobs/update.py --config conf/update.toml

Accepts the flags of `sparkclust update`, which override the configuration file.
"""

import sys

from sparkclust.cli import main

if __name__ == "__main__":
    main(["update", *sys.argv[1:]], as_job=True)
