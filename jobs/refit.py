"""spark-submit jobs/refit.py --config conf/refit.toml

Accepts the flags of `sparkclust refit`, which override the configuration file.
"""

import sys

from sparkclust.cli import main

if __name__ == "__main__":
    main(["refit", *sys.argv[1:]], as_job=True)
