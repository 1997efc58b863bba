import gc
import sys


def main() -> None:
    gc.disable()  # Importing makes no garbage, and looking for some takes a tenth of a hook's time.
    # A hook runs on every tool call, and does without the command line's imports.
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"}.intersection(sys.argv):
        from anymo.integrations.coding_agents.hook_process import run

        run(sys.argv[2:])
        gc.freeze()
    else:
        from anymo.cli import main as command_line

        gc.enable()
        command_line(prog_name="anymo")


if __name__ == "__main__":
    main()
