"""The words for true and false, in lower case. Each set holds the one before it."""

TRUE_OR_FALSE = {"true": True, "false": False}
"""What a spreadsheet writes, and all that counts as a number in any column."""
R_CONSTANTS = TRUE_OR_FALSE | {"t": True, "f": False}
"""What a condition may write, as R does."""
YES_OR_NO = R_CONSTANTS | {"yes": True, "no": False, "y": True, "n": False, "1": True, "0": False}
"""For a column that holds nothing else."""
ON_OR_OFF = YES_OR_NO | {"on": True, "off": False, "1.0": True, "0.0": False}
"""For the column that switches a rule."""
