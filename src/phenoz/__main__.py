from phenoz.cli import main

main()
