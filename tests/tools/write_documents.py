"""Has real programs write documents into the current folder: `write_documents.py KIND`."""

import datetime
import subprocess
import sys
import tempfile

import docx
import openpyxl
import pptx
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.comments import Comment
from openpyxl.styles import Font
from PIL import Image, ImageDraw, ImageFont
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Cm
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table


def save_as(original, *formats):
    with tempfile.TemporaryDirectory() as profile:
        office = ["soffice", f"-env:UserInstallation=file://{profile}", "--headless"]
        for extension in formats:
            subprocess.run([*office, "--convert-to", extension, original], check=True)


def sheets():
    book = openpyxl.Workbook()
    stock = book.active
    stock.title = "Stock"
    stock.append(["Item", "Units", "Due", "Margin", "Note"])
    stock.append(["Kettle", 5300, datetime.date(2025, 11, 4), 0.275, "a|b"])
    stock.append(["Ladle", None, None, 0.5, "two\nlines"])
    for row in (2, 3):
        stock.cell(row, 2).number_format = "#,##0"
        stock.cell(row, 3).number_format = "yyyy-mm-dd"
        stock.cell(row, 4).number_format = "0.0%"
    profit = book.create_sheet("Profit")
    profit.append(["Region", "Quarter", "Operating profit"])
    profit.append(["North", "Q1", 71])
    profit.append([None, "Q2", 83])
    profit.merge_cells("A2:A3")
    for number in range(300):
        profit.append([f"Branch {number}", "Q3", 1000 + number])
    profit.append(["Zanzibar", "Q4", 97])
    odd = book.create_sheet("Odd")
    odd.oddHeader.center.text = "In thousands"
    power = CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "4"))
    rows = [
        ["What", "Cost", "Tax"],
        ["old", 61],
        ["asked", 62],
        ["loss", -63],
        ["both", 64],
    ]
    for row in [[], *rows, ["cells", power], [], ["Sofa", "TBD"], ["Rug", 65]]:
        odd.append(row)
    odd["B3"].font = Font(strike=True)
    odd["B4"].comment = Comment("net of tax", "Sales")
    odd["B5"].number_format = "0;[Red]0"
    odd.merge_cells("B6:C6")
    book.save("book.xlsx")
    save_as("book.xlsx", "xls", "ods")


def letters():
    letter = docx.Document()
    letter.sections[0].header.paragraphs[0].text = "INTERNAL ONLY"
    letter.add_heading("Dosage", 1)
    line = letter.add_paragraph("Wait 20\u201125 days for 10")
    line.add_run("9").font.superscript = True
    line.add_run(" cells in H")
    line.add_run("2").font.subscript = True
    line.add_run("O.")
    line = letter.add_paragraph("The fee is ")
    line.add_run("40").font.strike = True
    letter.add_comment(line.add_run("45 euros."), "Ask the auditor", author="Legal")
    raised = letter.add_paragraph("Area 10").add_run("8").element.get_or_add_rPr()
    raised.append(docx.oxml.OxmlElement("w:position", {docx.oxml.ns.qn("w:val"): "8"}))
    letter.add_paragraph("Tip 7").add_run("00").font.hidden = True
    letter.sections[0].footer.paragraphs[0].add_run("Limit 10")
    letter.sections[0].footer.paragraphs[0].add_run("5").font.superscript = True
    table = letter.add_table(3, 3)
    rows = [["Plan", "Seats", "Price"], ["Basic", "", "12"], ["Team", "8", "90"]]
    for row, values in zip(table.rows, rows, strict=True):
        for cell, value in zip(row.cells, values, strict=True):
            cell.text = value
    letter.save("letter.docx")
    save_as("letter.docx", "doc", "odt", "rtf", "epub", "pdf")


def slides():
    deck = pptx.Presentation()
    for title, note in [
        ("Goals", "Open with thanks"),
        ("Risks", "Mention the pelican"),
    ]:
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text = title
        slide.placeholders[1].text = f"Three {title.lower()} remain"
        slide.notes_slide.notes_text_frame.text = note
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    for left, top, text in [
        (1, 1, "Small"),
        (9, 1, "Large"),
        (9, 3, "$70"),
        (1, 3, "$20"),
    ]:
        shapes.add_textbox(Cm(left), Cm(top), Cm(5), Cm(1)).text = text
    figures = CategoryChartData(number_format="0%")
    figures.categories = [datetime.date(2025, month, 1) for month in (1, 2, 3)]
    figures.add_series("Share", (0.07, None, 0.3))
    shapes.add_chart(XL_CHART_TYPE.LINE, Cm(1), Cm(6), Cm(9), Cm(9), figures)
    deck.save("deck.pptx")
    save_as("deck.pptx", "odp")


def pages():
    invoices = Canvas("invoices.pdf")
    for page, amount in enumerate([410, 523, 688, 702], 1):
        invoices.drawString(72, 760, f"Invoice for order {page * 17}")
        invoices.drawString(
            72, 600, "Thank you for the order, which was sent on the day it came."
        )
        invoices.drawString(72, 60, f"Amount due {amount}")
        invoices.drawString(72, 30, f"Example Trading, page {page}")
        invoices.showPage()
    invoices.save()
    report = Canvas("report.pdf")
    report.drawString(
        72, 700, "Whoever travels for the firm may ask afterwards for a compen-"
    )
    report.drawString(
        72, 686, "sation of the fare, and gets it along with the next month's pay."
    )
    report.showPage()
    rows = [
        ["City", "Rent", "Staff"],
        ["Oslo", "900", "14"],
        ["Porto", "", "6"],
        ["Graz", "450", ""],
    ]
    for number, row in enumerate(rows):
        for column, value in enumerate(row):
            report.drawString(72 + 130 * column, 700 - 18 * number, value)
    report.save()


def layouts():
    def build(name, *parts):
        SimpleDocTemplate(name).build(list(parts))

    build(
        "powers.pdf",
        Paragraph("Take 10<super>7</super> units of NO<sub>2</sub> a day."),
    )
    tight = [
        ("LEFTPADDING", (0, 0), (-1, -1), 3),
        ("RIGHTPADDING", (0, 0), (-1, -1), 3),
    ]
    rows = [
        ["Line", "Plan", "Real"],
        ["Sales", "2 400", "2 650"],
        ["Costs", "1 100", "1 300"],
    ]
    build("tight.pdf", Table([*rows, ["Other", "3 000", "4 000"]], style=tight))
    entries = [
        [f"Entry {row}", *(["", "9.50"] if row else ["4.00", ""])] for row in range(60)
    ]
    build("ledger.pdf", Table([["Text", "Debit", "Credit"], *entries], colWidths=120))
    bills = Canvas("bills.pdf")
    for page, total in enumerate([300, 300, 840, 300]):
        bills.drawString(72, 700, f"Bill {page + 50}")
        bills.drawString(72, 60, f"Total {total}")
        bills.showPage()
    bills.save()
    form = Canvas("form.pdf")
    for height, label, value in [(700, "Rent", "810"), (660, "Deposit", "1620")]:
        form.drawString(72, height, label)
        form.acroForm.textfield(
            name=f"f{height}", value=value, x=200, y=height - 5, height=20
        )
    for height, label, is_ticked in [(620, "Pets", False), (580, "Parking", True)]:
        form.drawString(72, height, label)
        form.acroForm.checkbox(
            name=f"f{height}", checked=is_ticked, x=200, y=height - 5
        )
    form.save()


def scans():
    picture = Image.new("L", (1500, 300), "white")
    font = ImageFont.load_default(60)
    ImageDraw.Draw(picture).text(
        (60, 100), "The warehouse closes in October", font=font
    )
    picture.rotate(1, Image.Resampling.BICUBIC, fillcolor=255).save(
        "scan.png", dpi=(300, 300)
    )
    subprocess.run(["tesseract", "scan.png", "layered", "pdf"], check=True)


{it.__name__: it for it in (sheets, letters, slides, pages, layouts, scans)}[
    sys.argv[1]
]()
