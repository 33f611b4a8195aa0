from gungnir_loop.cli import main

main(prog_name="gungnir")
