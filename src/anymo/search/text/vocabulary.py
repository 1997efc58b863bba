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
    expire expiry
    buy bought
    write wrote written
    make made
    go went gone
    take took taken
    give gave given
    get got
    meet met
    win won
    run ran
    see saw seen
    find found
    build built
    send sent
    begin began
    break broke broken
    lose lost
    feel felt
    teach taught
    say said
    tell told
    child children kid
    """.strip().splitlines()
]

# So common in requests to a coding agent that sharing one says little.
EVERYDAY_WORDS = frozenset(
    """add again agent always app back bad best better break bug build call case change check
    class clean code come continue create current data day default done down edit end error
    even ever every everything explain fail feature file find fine first fix folder function
    get give go good great help hold implement instead issue keep know last later leave let
    like line list little long look lot make many mean method mind more most move much name
    need never new next nice no not now off ok okay old one only open other out over page
    part problem project put read really remember remove repo return right run same say see
    seem set show simple small something start still stop sure take tell thank thing think
    time today too try two type under up update use user value wait want way well without
    work write wrong yes""".split()
)
