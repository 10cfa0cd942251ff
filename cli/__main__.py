from lemas_cli.main import main

main()
