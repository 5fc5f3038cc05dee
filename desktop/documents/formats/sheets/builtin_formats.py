"""The number formats that Excel files use by number, without spelling them out."""

# Only their meaning matters, so those that differ in looks alone share a code.
BUILTIN_FORMATS = {
    number: code
    for code, numbers in {
        "$0": (5, 6, 7, 8, 42, 44),
        "0%": (9, 10, 67, 68),
        "yyyy-mm-dd": (
            14,
            15,
            16,
            17,
            22,
            *range(27, 32),
            36,
            *range(50, 59),
            71,
            72,
            73,
            74,
            77,
            81,
        ),
        "h:mm:ss": (18, 19, 20, 21, 32, 33, 34, 35, 45, 47, 75, 76, 78, 80),
        "[h]:mm:ss": (46, 79),
    }.items()
    for number in numbers
}
