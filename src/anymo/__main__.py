from anymo.cli import main

main(prog_name="anymo")
