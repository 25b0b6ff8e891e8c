from rankband_cli.main import main

main()
