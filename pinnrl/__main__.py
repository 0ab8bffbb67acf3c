from pinnrl.cli import main

main(prog_name="pinnrl")
