from sparkclust.cli import main

main()
