from exactbayes.frontend.cli import main

main()
