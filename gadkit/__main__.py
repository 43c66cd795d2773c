from gadkit.cli import main

main()
