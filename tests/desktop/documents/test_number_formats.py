import datetime
import random
from decimal import Decimal

import pytest

from desktop.documents.formats.office.number_formats import typed
from desktop.documents.formats.sheets.cell_text import cell_text
from desktop.documents.formats.sheets.cells import Cell, Style

ACCOUNTS = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'
PHONE = "[<=9999999]###-####;(###) ###-####"


def shown(value, code, is_1904=False):
    value = value if isinstance(value, str) else typed(value, code, is_1904)
    return cell_text(Cell(value, Style(code)))


@pytest.mark.parametrize(
    ("code", "value", "text"),
    [
        ("[$-409]#,##0.00", 1234.5, "1234.5"),
        ("[$$-409]#,##0.00", -5, "-$5"),
        ("[$HK$-C04]#,##0", 5, "HK$5"),
        ("#,##0.00\\ [$Kč-405]", 5, "5 Kč"),
        ("[$USD] 0", 5, "USD 5"),
        ("[$€-x-euro2] 0", 5, "€ 5"),
        ('"SFr."\\ 0.00', 5, "SFr. 5"),
        ("\\R\\$\\ 0.00", 5, "R$ 5"),
        ("R$ 0.00", 5, "R$ 5"),
        ("0.00 zł", 5, "5 zł"),
        ('_-"kr"* #,##0_-', 5, "kr 5"),
        (ACCOUNTS, -1234.567, "-$1234.567"),
        (ACCOUNTS, 0, "$0"),
        (ACCOUNTS, "note", "note"),
        ('"R$" 0;-"R$" 0', -5, "R$ -5"),
        ('"CHF" 0;"CHF" 0-', -5, "CHF -5"),
        ('0 "kr";(0 "kr")', -5, "-5 kr"),
        ('0 "CR";0 "DR"', -5, "-5 DR"),
        ("0;[Red]0", -5, "-5"),
        ('[>=10000000]"₹"##\\,##\\,##\\,##0;"₹"##,##0', 12345678.5, "₹12345678.5"),
        ('# ##0.00 "zł"', 1234, "1234 zł"),
        ('General" m²"', 2.5, "2.5 m²"),
        ('0 "days"', 3, "3 days"),
        ('0"%"', 7, "7%"),
        ("0.0%", 0.07, "7%"),
        ("0%;(0%)", -0.125, "-12.5%"),
        ('[>999999]0.0,,"M";[>999]0.0,"K";0', 1500, "1.5K"),
        ("00000", 123, "00123"),
        ("000.0", 7.25, "007.25"),
        ("00000-0000", 12345678, "01234-5678"),
        ("000\\.000\\.000\\-00", 1234567890, "012.345.678-90"),
        ('0#" "##" "##" "##" "##', 612345678, "06 12 34 56 78"),
        ('"INV-"0000', 42, "INV-0042"),
        ("000-00", 1234567, "12345-67"),
        (PHONE, 5550143, "555-0143"),
        (PHONE, 2025550143, "(202) 555-0143"),
        ("# ?/8", 1.125, "1.125"),
        ("0.00E+00", 1234.5, "1234.5"),
        ("General", 4111111111111110.0, "4111111111111110"),
        ("General", 0.1 + 0.2, "0.3"),
        ("@", 12, "12"),
        ('@" Ltd"', "Kiln", "Kiln Ltd"),
        ('"Yes";;"No"', 0, "No"),
        ('[>=50]"Pass";"Fail"', 42, "Fail (42)"),
        ("0;-0;", 0, "0"),
        (";;;", 5, ""),
        (";;;", "word", ""),
        ("d-mmm", 46054, "2026-02-01"),
        ("d-mmm", 59, "1900-02-28"),
        ("d-mmm", 61, "1900-03-01"),
        ("d-mmm", 1e9, "1000000000"),
        ('[$-411]ggge"年"m"月"', 46054, "2026-02-01"),
        ("yyyy-mm-dd hh:mm", 46054.999999999, "2026-02-02"),
        ("h:mm", 0, "00:00:00"),
        ("mm:ss.00", 61.25 / 86400, "00:01:01.250"),
        ("[h]:mm", 2.5, "60:00:00"),
        ("[h]:mm", -0.25, "-06:00:00"),
    ],
)
def test_a_format_adds_its_meaning(code, value, text):
    assert shown(value, code) == text


def test_dates_may_count_from_1904():
    assert typed(44592, "d-mmm", is_1904=True) == datetime.date(2026, 2, 1)


def test_an_amount_keeps_its_sign_digits_and_currency():
    chance = random.Random(1)
    for _ in range(500):
        amount = Decimal(chance.randrange(-(10**12), 10**12)).scaleb(-chance.randrange(5))
        currency = chance.choice(["CHF", "zł", "R$", "€", "kr", "Rs", "円"])
        escaped = "".join(f"\\{letter}" for letter in currency)
        mark = chance.choice([f"[${currency}-407]", f'"{currency}"', escaped])
        body = chance.choice(["{0} #,##0.00", "#,##0\\ {0}", "_-{0}* 0.0_-"]).format(mark)
        code = body + chance.choice(["", f";({body})", f";[Red]-{body}", f";{body}-;0;@"])
        text = shown(float(amount), code)
        assert currency in text
        assert Decimal(text.replace(currency, "").replace(" ", "")) == amount, code


def test_a_malformed_format_never_loses_a_sign():
    chance = random.Random(2)
    pieces = [*'0#?.,;%"\\_*[]@/-() hmsdyE+$', "[h]", "[<5]", "General", "E+0"]
    for _ in range(3000):
        code = "".join(chance.choices(pieces, k=chance.randrange(9)))
        text = shown(chance.choice([-7, -7.5, -1e300, -1e-5]), code)
        assert not text or "-" in text, code
