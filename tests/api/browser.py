"""Headless Chromium, as an operator uses it."""

import shutil

import pytest
from selenium import webdriver
from selenium.common import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait


class Browser(webdriver.Chrome):
    def __init__(self, profile):
        if not (shutil.which("chromium") and shutil.which("chromedriver")):
            pytest.skip("needs chromium and chromedriver")
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for argument in (
            "--headless=new",
            "--no-sandbox",  # which cannot start as root
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,1000",
            f"--user-data-dir={profile}",
        ):
            options.add_argument(argument)
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))

    def sign_in(self, url, token):
        self.delete_all_cookies()
        self.get(url)
        self.find_element(By.NAME, "token").send_keys(token)
        self.press("Sign in")
        self.sees("Sign out")

    def press(self, label):
        """A button, a link, or what opens a button's form."""
        path = f"//*[self::button or self::a or self::summary][normalize-space()='{label}']"
        self._until(lambda: self.find_element(By.XPATH, path).click() is None, label)

    def confirm(self, label, reason):
        self.press(f"{label}…")
        self.find_element(By.CSS_SELECTOR, ".confirm[open] [name=reason]").send_keys(reason)
        self.press(label)

    def sees(self, text, within="body"):
        """Waits, and does not reload: the page must bring itself up to date."""
        self._until(lambda: text in self.text(within), text)

    def text(self, within="body"):
        return self.execute_script("return document.querySelector(arguments[0])?.innerText", within)

    def _until(self, condition, what):
        passing = (NoSuchElementException, StaleElementReferenceException, TypeError)
        WebDriverWait(self, 60, 0.1, passing).until(lambda _: condition(), what)
