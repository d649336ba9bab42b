from fedvec.cli import main

main()
