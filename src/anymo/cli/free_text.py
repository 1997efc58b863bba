"""A command whose arguments are a person's own words, which may begin with a dash."""

import re

import click

# "--force is banned", "- a bullet" and "-5" do not match, and so are text.
_OPTION = re.compile(r"(--?[A-Za-z][\w-]*)(=.*)?", re.DOTALL)


class FreeTextCommand(click.Command):
    """Takes as text whatever cannot be an option, while a mistyped option stays an error."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse the options, with the text moved behind `--`."""
        if ctx.resilient_parsing:  # The shell is completing a line that is not finished.
            return super().parse_args(ctx, args)
        options, words = self._sorted_out(ctx, args)
        try:
            return super().parse_args(ctx, [*options, "--", *words])
        except click.NoSuchOption as error:
            ctx.fail(f"{error.format_message()} If it is part of the text, put that in quotes.")

    def _sorted_out(self, ctx: click.Context, args: list[str]) -> tuple[list[str], list[str]]:
        own = [each for each in self.params if isinstance(each, click.Option)]
        with_a_value = {flag for option in own if not option.is_flag for flag in option.opts}
        options: list[str] = []
        words: list[str] = []
        doubtful: list[str] = []  # Such as "--force=true is banned", or --whne="it rains".
        interrupted_by = ""
        remaining = iter(args)
        for argument in remaining:
            if argument == "--":
                words += remaining
            elif argument in with_a_value:
                value = next(remaining, None)
                if value is None:
                    ctx.fail(f"Option {argument!r} requires an argument.")
                options += [argument, value]
                interrupted_by = argument if words else ""
            elif _OPTION.fullmatch(argument):
                is_doubtful = " " in argument and argument.partition("=")[0] not in with_a_value
                (doubtful if is_doubtful else options).append(argument)
            elif interrupted_by:
                ctx.fail(
                    f"{argument!r} may belong to the text or to {interrupted_by}. Put quotes "
                    'around each, as in --command "git commit" or --path "db/*".'
                )
            else:
                words.append(argument)
        return (options + doubtful, words) if words else (options, doubtful)
