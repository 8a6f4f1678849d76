from autograd_katas.cli import main

main()
