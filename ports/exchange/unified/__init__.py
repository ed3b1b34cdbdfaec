"""The general venue on ccxt's unified API. A profile in `venues` subclasses it and adds that venue's facts.

ccxt words each request and parses each row. The rows are taken from the raw reply, because ccxt's list calls read a
reply of the wrong shape as an empty list, drop and re-sort rows, and stop after one page.
"""
