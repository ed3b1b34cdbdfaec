"""The backtest report: one HTML file that works offline. The dashboard shares `chart.js`."""
