"""spark-submit jobs/fit.py --config conf/example.toml

Accepts the flags of `sparkclust fit`, which override the configuration file.
"""

import sys

from sparkclust.cli import main

if __name__ == "__main__":
    main(["fit", *sys.argv[1:]], as_job=True)
