"""The English and programming words that the planner knows."""

STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be been before being between both but by
    can could d did do does doing don each for from had has have having he her here hers him
    his how i if in into is it its just ll m may me might must my of on or our ours please
    re s shall she should so some such t than that the their theirs them then there these
    they this those through to us ve very via was we were what when where whether which
    while who whom whose why will with would you your yours""".split()
)

# Words on one line stand for each other.
SYNONYMS = [
    line.split()
    for line in """
    auth authentication authenticate login signin
    config configuration settings
    db database
    error exception failure
    delete remove
    directory folder dir
    argument arg
    parameter param
    environment env
    function func
    initialize init
    message msg
    repository repo
    application app
    command cmd
    context ctx
    utility util helper
    temporary temp tmp
    dependency dep
    password passwd
    postgres postgresql
    kubernetes k8s
    javascript js
    typescript ts
    internationalization i18n translation
    asynchronous async
    synchronous sync
    failover fallback
    cancel abort
    bug defect
    choose chose pick decide
    image img picture
    regex regexp
    cli commandline
    """.strip().splitlines()
]
