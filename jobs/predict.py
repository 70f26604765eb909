"""spark-submit jobs/predict.py --config conf/predict.toml

Accepts the flags of `sparkclust predict`, which override the configuration file.
"""

import sys

from sparkclust.cli import main

if __name__ == "__main__":
    main(["predict", *sys.argv[1:]], as_job=True)
