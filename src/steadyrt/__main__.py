from steadyrt.cli.app import main

main()
